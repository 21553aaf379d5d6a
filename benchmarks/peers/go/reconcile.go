package main

import (
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const label = "hello.kubewright.dev/app"

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var app HelloApp
	if err := r.Get(ctx, request.NamespacedName, &app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child, err := r.reconcileChild(ctx, &app)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.patchStatus(ctx, &app, child)
}

// reconcileChild writes the Deployment only if the cached one differs. It sends protobuf, which
// costs both sides less than the JSON of a server-side apply.
func (r reconciler) reconcileChild(ctx context.Context, app *HelloApp) (*appsv1.Deployment, error) {
	child := &appsv1.Deployment{}
	err := r.Get(ctx, client.ObjectKeyFromObject(app), child, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		child = deploymentFor(app)
		if err := ctrl.SetControllerReference(app, child, r.Scheme()); err != nil {
			return nil, err
		}
		return child, r.Create(ctx, child)
	}
	if err != nil {
		return nil, err
	}
	if *child.Spec.Replicas == app.Spec.Size && child.Spec.Template.Spec.Containers[0].Image == app.Spec.Image {
		return child, nil
	}
	child = child.DeepCopy()
	child.Spec.Replicas = new(app.Spec.Size)
	child.Spec.Template.Spec.Containers[0].Image = app.Spec.Image
	return child, r.Update(ctx, child)
}

func deploymentFor(app *HelloApp) *appsv1.Deployment {
	labels := map[string]string{label: app.Name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name, Namespace: app.Namespace, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(app.Spec.Size),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: app.Spec.Image}}},
			},
		},
	}
}

// patchStatus sends the status as a merge patch, which no stale resourceVersion can refuse.
func (r reconciler) patchStatus(ctx context.Context, app *HelloApp, child *appsv1.Deployment) error {
	ready := metav1.Condition{Type: "Ready", Status: "False", Reason: "RollingOut", ObservedGeneration: app.Generation}
	if child.Status.ObservedGeneration == child.Generation && child.Status.ReadyReplicas == app.Spec.Size {
		ready.Status = "True"
		ready.Reason = "Reconciled"
	}
	if !meta.SetStatusCondition(&app.Status.Conditions, ready) && app.Status.ReadyReplicas == child.Status.ReadyReplicas {
		return nil
	}
	app.Status.ReadyReplicas = child.Status.ReadyReplicas
	app.Status.ObservedGeneration = app.Generation
	patch, err := json.Marshal(map[string]HelloAppStatus{"status": app.Status})
	if err != nil {
		return err
	}
	return r.Status().Patch(ctx, app, client.RawPatch(types.MergePatchType, patch))
}
