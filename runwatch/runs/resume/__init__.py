"""Answer the evaluations that a run file holds, so that a script carries on where it was killed."""
