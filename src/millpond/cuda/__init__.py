"""The engine and the linear algebra on an NVIDIA GPU. The core reaches them through `runtime.device`."""
