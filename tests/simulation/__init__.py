"""The real writer, projector and gateway over a faulty log in memory, in virtual time. A seed fixes the whole run."""
