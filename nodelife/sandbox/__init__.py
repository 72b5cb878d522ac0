"""A real control plane, a simulated Azure and simulated kubelets, all on loopback."""
