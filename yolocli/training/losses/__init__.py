"""What each kind of head is taught: a loss, on the outputs of the network that it names."""
