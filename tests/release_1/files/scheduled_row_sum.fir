# A reduction scheduled by hand: one block for each row, in which each of 128 threads
# adds up every 128th element before the block adds up the threads.
Inputs:
  x: float[M, N]
Outputs:
  y

%kernel_math {
  y = sum(x, axis=1);
}

%schedule {
  split y,1,128
  rfactor y,1,as=partial
  computeAt partial,y,1
  parallelize partial,0,BIDx
  parallelize partial,2,TIDx
  parallelize-like partial
}
