"""Early outcomes: what is known of pending participants, in the posterior of the final outcome.

Each arm's completers are turned into an equivalent sample, whose likelihood has the mean and the
variance that the pending participants add to theirs. Any model then reads it as ordinary rows.
"""
