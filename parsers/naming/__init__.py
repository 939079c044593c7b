"""From a tensor's name, in any naming scheme, to its place: tower, layer, role and expert."""
