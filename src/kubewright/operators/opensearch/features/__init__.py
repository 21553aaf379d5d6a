"""What is set up once a cluster has elected a manager: users, roles, snapshots and Dashboards."""
