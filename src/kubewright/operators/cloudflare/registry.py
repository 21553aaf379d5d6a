import kubewright as kw

operator = kw.Operator("cloudflare")
