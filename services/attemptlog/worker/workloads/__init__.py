"""Running the workloads that Airflow's executor dispatches."""
