# sizes: T=8192 K=4 D=2880
# tiny: T=11 K=4 D=72
# data: where_to = torch.randperm(T * K)
# data: gate = torch.randn(shape).softmax(1)
# gpt-oss MoE combine: fetch each token's four expert outputs from expert order, weight and add them to the residual.
Inputs:
  expert_out: bfloat16[T * K, D]
  where_to: int[T * K]
  gate: float[T, K]
  residual: bfloat16[T, D]
Outputs:
  out: bfloat16

%kernel_math {
  mine = reshape(index_select(expert_out, where_to, axis=0), [T, K, D]);
  out = residual + sum(gate[..., None] * mine, axis=1);
}
