# RUN: fusec print-transforms %s --split pairs,-1,2 --computeAt t,pairs,-1
# RUN: fusec print-transforms %s --propagate-from triples
# RUN: fusec print-maps %s --propagate-from triples --inline-most --mode loop
Inputs:
  x: float[M, 6]
Outputs:
  pairs
  triples

%kernel_math {
  t = -x;
  pairs = reshape(t, [M, 3, 2]);
  triples = reshape(t, [M, 2, 3]);
}
