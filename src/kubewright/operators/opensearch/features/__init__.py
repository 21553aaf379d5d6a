"""What is set up once a cluster has formed: users and roles, snapshots, and Dashboards."""
