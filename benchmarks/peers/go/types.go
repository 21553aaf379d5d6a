package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type HelloAppSpec struct {
	Image string `json:"image"`
	Size  int32  `json:"size"`
}

type HelloAppStatus struct {
	ReadyReplicas      int32              `json:"readyReplicas"`
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

type HelloApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              HelloAppSpec   `json:"spec"`
	Status            HelloAppStatus `json:"status"`
}

type HelloAppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelloApp `json:"items"`
}

func (app *HelloApp) DeepCopyObject() runtime.Object {
	out := *app
	app.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(app.Status.Conditions)
	return &out
}

func (list *HelloAppList) DeepCopyObject() runtime.Object {
	out := *list
	out.Items = make([]HelloApp, len(list.Items))
	for i := range list.Items {
		out.Items[i] = *list.Items[i].DeepCopyObject().(*HelloApp)
	}
	return &out
}
