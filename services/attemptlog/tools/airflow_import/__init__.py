"""Importing task instances from an Airflow metadata database or its CSV exports."""
