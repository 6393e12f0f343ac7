# Each case is one task's life. Attempts are lettered as they appear. A `reason`, `archived` or `callback` that a step
# does not name must be null. A timed case depends on its log times, so it runs only offline.

- name: retry allocates uuid and try together
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: success, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}

- name: running clear waits for the acknowledgement
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: not_running
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 2, try_number: 1}
      outcome: rejected
      reason: running_elsewhere
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: success, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: success, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}

- name: executor success completes a clear
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: executor_event}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}

- name: executor failure completes a clear
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: executor_event}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}

- name: executor event after the acknowledgement
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}

- name: clear restores an exhausted budget
  steps:
    - send: {type: register, retries: 1, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 1, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 1, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: restarting, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: C, try_number: 3, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: C, try_number: 3, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 3}
    - send: {type: queue}
      outcome: applied
      live: {attempt: C, try_number: 3, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 3}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 3}
      outcome: applied
      live: {attempt: C, try_number: 3, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 3}
    - send: {type: finish, state: up_for_retry, try_number: 3}
      outcome: applied
      live: {attempt: D, try_number: 4, state: up_for_retry, max_tries: 3, dispatch: 0, log_try_number: 3}
      archived: {attempt: C, try_number: 3, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: D, try_number: 4, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 4}
    - send: {type: queue}
      outcome: applied
      live: {attempt: D, try_number: 4, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 4}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 4}
      outcome: applied
      live: {attempt: D, try_number: 4, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 4}
    - send: {type: finish, state: up_for_retry, try_number: 4}
      outcome: applied
      live: {attempt: D, try_number: 4, state: failed, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 4}

- name: clear with no retries
  steps:
    - send: {type: register}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: executor-event, state: failed, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: failed, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
      callback: failure

- name: acknowledgement needs the owner and a clear
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 2, try_number: 1}
      outcome: rejected
      reason: running_elsewhere
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}

- name: clearing a pending retry allocates nothing
  steps:
    - send: {type: register, retries: 2}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: unchanged
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}

- name: clearing a finished task twice
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: success, stop_evidence: worker_report}
    - send: {type: clear}
      outcome: unchanged
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: clear}
      outcome: applied
      live: {attempt: C, try_number: 3, state: null, max_tries: 4, dispatch: 0, due_at: null, log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: clear, state: failed, stop_evidence: never_started}

- name: try zero is not an attempt
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: clear}
      outcome: unchanged
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: mark, state: skipped}
      outcome: applied
      live: {attempt: A, try_number: 0, state: skipped, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}

- name: clear fences a queued workload
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: never_started}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}

- name: deferral and reschedule keep the identity
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: deferred, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: deferred, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: deferred, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: deferred, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: resume}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 2, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_reschedule, hostname: worker-1, pid: 2, try_number: 1, reschedule_date: '2026-01-01T00:00:00Z'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: up_for_reschedule, max_tries: 2, dispatch: 2, due_at: '2026-01-01T00:00:00+00:00', log_try_number: 1}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 3, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 3, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 3, due_at: null, log_try_number: 1}

- name: trigger error fails the attempt
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: deferred, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: deferred, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: resume, error: boom}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
      callback: retry

- name: late executor event from before a deferral
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: deferred, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: deferred, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: deferred, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: resume}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1}
      outcome: rejected
      reason: stale_dispatch
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 2, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1, dispatch: 1}
      outcome: rejected
      reason: stale_dispatch
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1, dispatch: 1}
      outcome: rejected
      reason: stale_dispatch
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: success, try_number: 1, dispatch: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: executor_event}

- name: duplicate delivery loses the start
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 2, try_number: 1}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: failed, try_number: 1, started: false}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 2, try_number: 1}
      outcome: rejected
      reason: running_elsewhere
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}

- name: first outcome stands
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: failed, try_number: 1}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: not_running
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}

- name: mark then clear still waits
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: mark, state: failed}
      outcome: applied
      live: {attempt: A, try_number: 1, state: failed, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1}
      outcome: rejected
      reason: not_running
      live: {attempt: A, try_number: 1, state: failed, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: schedule}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}

- name: mark, acknowledgement, clear
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: mark, state: success}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: success, stop_evidence: supervisor_ack}

- name: a report that repeats a mark ends the hold
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: mark, state: success}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: unchanged
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: success, stop_evidence: worker_report}

- name: a worker's clock does not move the retry
  timed: true
  steps:
    - send: {type: register, retries: 2, retry_delay: 60}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1, end_date: '2026-01-01T08:00:00Z', at: '2026-01-01T00:00:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:01:10+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule, at: '2026-01-01T00:01:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue, at: '2026-01-01T00:01:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2, at: '2026-01-01T00:01:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 2, at: '2026-01-01T00:01:20+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: up_for_retry, try_number: 2, end_date: '2025-12-31T16:00:00Z', at: '2026-01-01T00:01:30+00:00'}
      outcome: applied
      live: {attempt: C, try_number: 3, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:02:20+00:00', log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: retry, state: failed, stop_evidence: worker_report}

- name: failure while queued is archived
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: never_started}
      callback: retry
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, log_try_number: 1}

- name: guards
  steps:
    - send: {type: clear}
      outcome: rejected
      reason: not_found
      live: null
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear, prevent_running: true}
      outcome: rejected
      reason: running
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear, try_number: 9}
      outcome: rejected
      reason: not_found
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: supervisor_ack}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: clear, try_number: 1}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}

- name: command ids
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: success, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: success, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear, command_id: c}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: success, stop_evidence: worker_report}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: clear, command_id: c}
      outcome: unchanged
      reason: duplicate
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: mark, state: failed, command_id: c}
      outcome: rejected
      reason: id_conflict
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}

- name: register again
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: unchanged
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: register, retries: 5, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 5, dispatch: 1, due_at: null, log_try_number: 1}

- name: infra retries spare the budget
  steps:
    - send: {type: register, infra_retries: 1, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: executor-event, state: failed, try_number: 1}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 1, dispatch: 0, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: executor_event}
      callback: retry
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: executor-event, state: failed, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: failed, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 2}
      callback: failure

- name: a resent start is no permission
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1, command_id: s}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1, command_id: s}
      outcome: rejected
      reason: invalid_state
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}

- name: mark cancels a pending clear
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: mark, state: failed}
      outcome: applied
      live: {attempt: A, try_number: 1, state: failed, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: server_terminated, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: failed, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}

- name: a live worker is no orphan
  timed: true
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1, at: '2026-01-01T00:01:40+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: orphan, silent_for: 300, at: '2026-01-01T00:06:39+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: orphan, silent_for: 300, at: '2026-01-01T00:06:40+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: orphan, state: failed, stop_evidence: presumed}

- name: the timeout is fixed at the start
  timed: true
  steps:
    - send: {type: register}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: register, heartbeat_timeout: 10}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:00:20+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:05:00+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: failed, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
      callback: failure

- name: orphans
  steps:
    - send: {type: register}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: orphan}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: orphan, state: failed, stop_evidence: never_started}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: orphan}
      outcome: applied
      live: {attempt: C, try_number: 3, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: orphan, state: failed, stop_evidence: presumed}
    - send: {type: orphan}
      outcome: rejected
      reason: invalid_state
      live: {attempt: C, try_number: 3, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: C, try_number: 3, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 3}
    - send: {type: queue}
      outcome: applied
      live: {attempt: C, try_number: 3, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 3}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 3}
      outcome: applied
      live: {attempt: C, try_number: 3, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 3}
    - send: {type: clear}
      outcome: applied
      live: {attempt: C, try_number: 3, state: restarting, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 3}
    - send: {type: orphan}
      outcome: applied
      live: {attempt: D, try_number: 4, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 3}
      archived: {attempt: C, try_number: 3, archive_reason: clear, state: failed, stop_evidence: presumed}

- name: retry waits for its delay
  timed: true
  steps:
    - send: {type: register, retries: 1, retry_delay: 60}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 1, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 1, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1, at: '2026-01-01T00:00:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 1, dispatch: 0, due_at: '2026-01-01T00:01:10+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule, at: '2026-01-01T00:01:09+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 1, dispatch: 0, due_at: '2026-01-01T00:01:10+00:00', log_try_number: 1}
    - send: {type: schedule, at: '2026-01-01T00:01:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 2}

- name: backoff uses the failed try
  timed: true
  steps:
    - send: {type: register, retries: 3, retry_delay: 30, retry_backoff: 2, logical_date: '2026-01-01T00:00:00Z'}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1, at: '2026-01-01T00:00:00+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 3, dispatch: 0, due_at: '2026-01-01T00:00:39+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule, at: '2026-01-01T00:00:39+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue, at: '2026-01-01T00:00:39+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2, at: '2026-01-01T00:00:39+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: up_for_retry, try_number: 2, at: '2026-01-01T00:00:39+00:00'}
      outcome: applied
      live: {attempt: C, try_number: 3, state: up_for_retry, max_tries: 3, dispatch: 0, due_at: '2026-01-01T00:02:30+00:00', log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: retry, state: failed, stop_evidence: worker_report}

- name: backoff cap and override
  timed: true
  steps:
    - send: {type: register, retries: 3, retry_delay: 30, retry_backoff: 2, max_retry_delay: 20}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 3, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: finish, state: up_for_retry, try_number: 1, at: '2026-01-01T00:00:00+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 3, dispatch: 0, due_at: '2026-01-01T00:00:20+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: worker_report}
    - send: {type: schedule, at: '2026-01-01T00:00:20+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: scheduled, max_tries: 3, dispatch: 0, due_at: null, log_try_number: 2}
    - send: {type: queue, at: '2026-01-01T00:00:20+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: queued, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 2, at: '2026-01-01T00:00:20+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: running, max_tries: 3, dispatch: 1, due_at: null, log_try_number: 2}
    - send: {type: finish, state: up_for_retry, try_number: 2, retry_delay: 500, end_date: '2026-01-01T00:00:15Z', at: '2026-01-01T00:00:20+00:00'}
      outcome: applied
      live: {attempt: C, try_number: 3, state: up_for_retry, max_tries: 3, dispatch: 0, due_at: '2026-01-01T00:08:40+00:00', log_try_number: 2}
      archived: {attempt: B, try_number: 2, archive_reason: retry, state: failed, stop_evidence: worker_report}

- name: heartbeat timeout
  timed: true
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1, at: '2026-01-01T00:01:40+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:06:39+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: A, try_number: 1, state: running, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:06:40+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:06:40+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: presumed}
      callback: retry
    - send: {type: heartbeat-timeout, try_number: 1, at: '2026-01-01T00:06:40+00:00'}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:06:40+00:00', log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1, at: '2026-01-01T00:06:40+00:00'}
      outcome: rejected
      reason: archived
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:06:40+00:00', log_try_number: 1}

- name: slow shutdown is not a timeout
  timed: true
  steps:
    - send: {type: register}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 0, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 0, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1}
      outcome: applied
      live: {attempt: A, try_number: 1, state: running, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: clear}
      outcome: applied
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat, hostname: worker-1, pid: 1, try_number: 1, at: '2026-01-01T00:04:10+00:00'}
      outcome: rejected
      reason: not_running
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:06:40+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: A, try_number: 1, state: restarting, max_tries: 0, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: heartbeat-timeout, at: '2026-01-01T00:09:10+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: null, max_tries: 1, dispatch: 0, due_at: null, log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: clear, state: failed, stop_evidence: presumed}

- name: stuck in queued
  timed: true
  steps:
    - send: {type: register, retries: 2, retry_delay: 0}
      outcome: applied
      live: {attempt: A, try_number: 0, state: null, max_tries: 2, dispatch: 0, due_at: null, log_try_number: null}
    - send: {type: schedule}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 0, due_at: null, log_try_number: 1}
    - send: {type: queue}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: queue-timeout, at: '2026-01-01T00:09:59+00:00'}
      outcome: rejected
      reason: not_due
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: queue-timeout, at: '2026-01-01T00:10:00+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 1, due_at: null, log_try_number: 1}
    - send: {type: queue, at: '2026-01-01T00:10:00+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: start, hostname: worker-1, pid: 1, try_number: 1, dispatch: 1, at: '2026-01-01T00:10:00+00:00'}
      outcome: rejected
      reason: stale_dispatch
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: queue-timeout, at: '2026-01-01T00:20:00+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: scheduled, max_tries: 2, dispatch: 2, due_at: null, log_try_number: 1}
    - send: {type: queue, at: '2026-01-01T00:20:00+00:00'}
      outcome: applied
      live: {attempt: A, try_number: 1, state: queued, max_tries: 2, dispatch: 3, due_at: null, log_try_number: 1}
    - send: {type: queue-timeout, at: '2026-01-01T00:30:00+00:00'}
      outcome: applied
      live: {attempt: B, try_number: 2, state: up_for_retry, max_tries: 2, dispatch: 0, due_at: '2026-01-01T00:30:00+00:00', log_try_number: 1}
      archived: {attempt: A, try_number: 1, archive_reason: retry, state: failed, stop_evidence: never_started}
      callback: retry
