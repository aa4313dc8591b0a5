"""How `ctxmode run` points a command at the gateway, by its arguments and environment alone.

An address is taken over only if it is certain that the command would have called it. In any doubt the command is left
to call its provider directly, because a wrong guess would send a credential to another provider.
"""
