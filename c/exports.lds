/* Programs that were linked with libtensorflow ask for this version. */
VERS_1.0 {
  global:
    TF_*;
    TFE_*;
  local:
    *;
};
