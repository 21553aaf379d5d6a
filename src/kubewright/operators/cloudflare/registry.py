import kubewright as kw

operator = kw.Operator("cloudflare", shardable=False)  # rival claims to a name must see each other
