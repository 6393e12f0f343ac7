"""`attemptlog demo`: two real jobs on a throwaway stack."""
