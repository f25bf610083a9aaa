"""The kinds of world."""

from accelerate.utils import patch_environment

# As it is imported, this module asks whether there is a GPU. Asked in the usual way, that starts
# CUDA, and no forked worker could use it any more.
with patch_environment(PYTORCH_NVML_BASED_CUDA_CHECK="1"):
    import diffusers.utils.torch_utils  # noqa: F401
