// HelloApp in controller-runtime, with every saving that it offers. Children are cached by label,
// managedFields are dropped, and Secrets are watched by their metadata alone. The client reads its
// own writes, so none is repeated or refused. Predicates drop the events that need no reconcile.
//
// Arguments: the metrics address, the probe address, and what else it reads (pods or secrets).
package main

import (
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctrl.SetLogger(zap.New())
	version := schema.GroupVersion{Group: "hello.kubewright.dev", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &HelloApp{}, &HelloAppList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)

	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	ours, err := labels.Parse(label)
	check(err)
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                server.Options{BindAddress: os.Args[1]},
		HealthProbeBindAddress: os.Args[2],
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject:         map[client.Object]cache.ByObject{&appsv1.Deployment{}: {Label: ours}},
		},
		Client: client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}},
	})
	check(err)
	check(manager.AddHealthzCheck("ping", healthz.Ping))

	// A child is created by a reconcile, or listed at a start, which queues its parent anyway.
	unlessCreated := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
	setup := ctrl.NewControllerManagedBy(manager).
		For(&HelloApp{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}, builder.WithPredicates(unlessCreated)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16})
	switch os.Args[3] {
	case "pods":
		setup = setup.Watches(&corev1.Pod{}, handler.Funcs{})
	case "secrets":
		setup = setup.WatchesMetadata(&corev1.Secret{}, handler.Funcs{})
	}
	check(setup.Complete(reconciler{manager.GetClient()}))
	check(manager.Start(ctrl.SetupSignalHandler()))
}
