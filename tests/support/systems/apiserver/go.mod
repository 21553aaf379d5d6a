module apiserver

go 1.26.0

require k8s.io/apiextensions-apiserver v0.37.0
