# The smallest cluster: one machine, which also runs the pods.
name: solo
nodes:
  box: { role: control-plane, address: 192.0.2.11 }
