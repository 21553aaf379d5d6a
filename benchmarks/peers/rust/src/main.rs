//! HelloApp in kube-rs, with the savings that its guide offers: children are cached by label and
//! read from that cache, managedFields are dropped, and Secrets are watched by their metadata alone.
//!
//! Its argument says what else it reads: pods or secrets. kube-rs has no metrics of its own.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, Secret},
};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::api::{PartialObjectMeta, Patch, PatchParams};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{
    Controller, WatchStreamExt,
    controller::{Action, Config},
    watcher,
};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

const LABEL: &str = "hello.kubewright.dev/app";

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(
    group = "hello.kubewright.dev",
    version = "v1",
    kind = "HelloApp",
    namespaced
)]
#[kube(status = "Status", schema = "disabled")]
struct Spec {
    image: String,
    size: i32,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    ready_replicas: i32,
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
}

struct Context {
    client: Client,
    children: Store<Deployment>,
}

fn fits(child: &Deployment, app: &HelloApp) -> Option<bool> {
    let spec = child.spec.as_ref()?;
    let image = spec
        .template
        .spec
        .as_ref()?
        .containers
        .first()?
        .image
        .as_ref()?;
    Some(spec.replicas? == app.spec.size && *image == app.spec.image)
}

async fn reconcile(app: Arc<HelloApp>, context: Arc<Context>) -> kube::Result<Action> {
    let (name, namespace) = (app.name_any(), app.namespace().unwrap_or_default());
    context
        .children
        .wait_until_ready()
        .await
        .expect("the watch runs for ever");
    let child = match context
        .children
        .get(&ObjectRef::new(&name).within(&namespace))
    {
        Some(child) if fits(&child, &app) == Some(true) => child,
        _ => {
            let labels = json!({LABEL: name});
            let pod = json!({"containers": [{"name": "app", "image": app.spec.image}]});
            let wanted = Patch::Apply(json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name, "labels": labels, "ownerReferences": [app.controller_owner_ref(&())]},
                "spec": {
                    "replicas": app.spec.size,
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod},
                },
            }));
            let api = Api::<Deployment>::namespaced(context.client.clone(), &namespace);
            Arc::new(
                api.patch(&name, &PatchParams::apply("hello").force(), &wanted)
                    .await?,
            )
        }
    };

    let (live, old) = (
        child.status.clone().unwrap_or_default(),
        app.status.clone().unwrap_or_default(),
    );
    let ready_replicas = live.ready_replicas.unwrap_or(0);
    let is_ready =
        live.observed_generation == child.metadata.generation && ready_replicas == app.spec.size;
    let (state, reason) = if is_ready {
        ("True", "Reconciled")
    } else {
        ("False", "RollingOut")
    };
    let unchanged = old
        .conditions
        .iter()
        .find(|condition| condition.status == state);
    let ready = Condition {
        type_: "Ready".into(),
        status: state.into(),
        reason: reason.into(),
        message: String::new(),
        observed_generation: app.metadata.generation,
        last_transition_time: unchanged
            .map_or(Time(Timestamp::now()), |c| c.last_transition_time.clone()),
    };
    let status = Status {
        ready_replicas,
        observed_generation: app.metadata.generation,
        conditions: vec![ready],
    };
    if status != old {
        let api = Api::<HelloApp>::namespaced(context.client.clone(), &namespace);
        api.patch_status(
            &name,
            &PatchParams::default(),
            &Patch::Merge(json!({"status": status})),
        )
        .await?;
    }
    Ok(Action::await_change())
}

fn cached<K>(
    client: &Client,
    config: watcher::Config,
) -> (
    Store<K>,
    impl futures::Stream<Item = watcher::Result<K>> + use<K>,
)
where
    K: Resource<DynamicType = ()>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug
        + Send
        + Sync
        + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), config).default_backoff();
    (
        store,
        events
            .modify(|it| it.meta_mut().managed_fields = None)
            .reflect(writer)
            .touched_objects(),
    )
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let (client, all) = (Client::try_default().await?, watcher::Config::default);
    match std::env::args().nth(1).as_deref() {
        Some("pods") => drop(tokio::spawn(cached::<Pod>(&client, all()).1.count())),
        Some("secrets") => drop(tokio::spawn(
            cached::<PartialObjectMeta<Secret>>(&client, all())
                .1
                .count(),
        )),
        _ => (),
    }
    let (apps, changes) = cached::<HelloApp>(&client, all());
    let (children, child_changes) = cached::<Deployment>(&client, all().labels(LABEL));
    Controller::for_stream(changes, apps)
        .owns_stream(child_changes)
        .with_config(Config::default().concurrency(16))
        .run(
            reconcile,
            |_, error, _| {
                eprintln!("{error}");
                Action::requeue(Duration::from_secs(1))
            },
            Arc::new(Context { client, children }),
        )
        .count()
        .await;
    Ok(())
}
