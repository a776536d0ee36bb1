# Token embedding lookup, scaled, plus a position embedding.
Inputs:
  table: bfloat16[V, D]
  ids: int[B, S]
  position: bfloat16[S, D]
Outputs:
  y: bfloat16

%kernel_math {
  y = index_select(table, ids, axis=0) * 8.0 + position;
}
