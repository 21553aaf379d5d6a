// HelloApp in controller-runtime, with the savings that its documentation offers: children are
// cached by label, managedFields are dropped, and Secrets are watched by their metadata alone.
//
// Arguments: the metrics address, the probe address, and what else it reads (pods or secrets).
package main

import (
	"context"
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const label = "hello.kubewright.dev/app"

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var app HelloApp
	if err := r.Get(ctx, request.NamespacedName, &app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name, Namespace: app.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r, child, func() error {
		own, pod := map[string]string{label: app.Name}, &child.Spec.Template
		child.Labels, pod.Labels = own, own
		child.Spec.Replicas, child.Spec.Selector = &app.Spec.Size, &metav1.LabelSelector{MatchLabels: own}
		if len(pod.Spec.Containers) == 0 {
			pod.Spec.Containers = []corev1.Container{{Name: "app"}}
		}
		pod.Spec.Containers[0].Image = app.Spec.Image
		return ctrl.SetControllerReference(&app, child, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}

	ready := metav1.Condition{Type: "Ready", Status: "False", Reason: "RollingOut", ObservedGeneration: app.Generation}
	if child.Status.ObservedGeneration == child.Generation && child.Status.ReadyReplicas == app.Spec.Size {
		ready.Status, ready.Reason = "True", "Reconciled"
	}
	if !meta.SetStatusCondition(&app.Status.Conditions, ready) && app.Status.ReadyReplicas == child.Status.ReadyReplicas {
		return ctrl.Result{}, nil
	}
	app.Status.ReadyReplicas, app.Status.ObservedGeneration = child.Status.ReadyReplicas, app.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &app)
}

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
	})
	check(err)
	check(manager.AddHealthzCheck("ping", healthz.Ping))

	builder := ctrl.NewControllerManagedBy(manager).For(&HelloApp{}).Owns(&appsv1.Deployment{})
	switch os.Args[3] {
	case "pods":
		builder = builder.Watches(&corev1.Pod{}, handler.Funcs{})
	case "secrets":
		builder = builder.WatchesMetadata(&corev1.Secret{}, handler.Funcs{})
	}
	check(builder.WithOptions(controller.Options{MaxConcurrentReconciles: 16}).Complete(reconciler{manager.GetClient()}))
	check(manager.Start(ctrl.SetupSignalHandler()))
}
