/* Only the public headers give their names default visibility. This hides those of other libraries. */
{
  global: _ZN4weir*; _ZN[KO]4weir*; _ZT[ISV]N4weir*;
  local: *;
};
