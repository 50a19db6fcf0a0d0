"""The least-squares subset of every size, by branch and bound."""
