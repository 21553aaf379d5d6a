"""The backends that use the AWS SDK: RDS, S3, and other object stores with the S3 API."""
