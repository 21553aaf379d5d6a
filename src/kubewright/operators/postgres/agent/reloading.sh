# Runs a program as the container's first process, and sends it SIGHUP when its files change.
seen=$(readlink /etc/postgres/..data)
while sleep 5; do
  [ "$seen" = "$(readlink /etc/postgres/..data)" ] && continue
  seen=$(readlink /etc/postgres/..data)
  kill -HUP 1
done &
exec "$@"
