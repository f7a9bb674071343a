class LeftOutError(RuntimeError):
    """With `strict`: some nodes have no kernel. The message names each, and says why.

    `plan` also raises it, with or without `strict`, for a call that is not one graph.
    """


class LeftOutWarning(UserWarning):
    """Without `strict`: PyTorch runs the nodes that the message names."""


class EmulatorError(RuntimeError):
    """A kernel did not compile for the emulator, or it faulted there."""


class Unsupported(Exception):
    """A node cannot be lowered. The message is the reason that the user sees."""
