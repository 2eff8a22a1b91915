//! This test offers the cluster Ringwall's own pod, and then each wider one.

use serde_json::{Value, json};

use super::{hold_sandbox, name_of, team};

const WALL: &str = "/containers/0";
const AGENT: &str = "/containers/2";

/// Each change is a JSON pointer into the pod's spec, and its new value. A last part `-` appends.
fn wider() -> Vec<(String, Value)> {
    let hook = json!({ "exec": { "command": ["sh"] } });
    let mount = |name: &str, path: &str| json!({ "name": name, "mountPath": path });
    let secret = json!({ "name": "KEY", "valueFrom": { "secretKeyRef": { "name": "registry", "key": "a" } } });
    let of_pod = [
        ("/hostUsers", json!(true)),
        ("/shareProcessNamespace", json!(true)),
        ("/automountServiceAccountToken", json!(true)),
        ("/nodeName", json!("node1")),
        ("/restartPolicy", json!("OnFailure")),
        ("/hostAliases", json!([{ "ip": "192.0.2.1", "hostnames": ["a.test"] }])),
        ("/securityContext/seccompProfile/type", json!("Unconfined")),
        ("/securityContext/sysctls", json!([{ "name": "net.ipv4.ip_forward", "value": "1" }])),
        ("/volumes/-", json!({ "name": "more", "hostPath": { "path": "/" } })),
        ("/volumes/-", json!({ "name": "more", "secret": { "secretName": "registry" } })),
        (
            "/volumes/-",
            json!({ "name": "more", "projected": { "sources": [{ "serviceAccountToken": { "path": "a" } }] } }),
        ),
        ("/initContainers/0/image", json!("other")),
        ("/initContainers/0/command", json!(["sh"])),
        ("/initContainers/0/restartPolicy", json!("Always")),
        ("/containers/1/securityContext/capabilities/add", json!(["NET_ADMIN"])),
        ("/containers/0/name", json!("copy-0")),
    ];
    let of_wall = [
        ("/image", json!("other")),
        ("/command", json!(["sh"])),
        ("/args", json!(["--help"])),
        ("/env/-", json!({ "name": "PATH", "value": "/pod/state" })),
        ("/env/0", json!({ "name": "RINGWALL_NODE", "value": "192.0.2.1" })),
        ("/envFrom", json!([{ "secretRef": { "name": "registry" } }])),
        ("/lifecycle", json!({ "postStart": hook })),
        ("/livenessProbe", hook),
        ("/volumeMounts/-", mount("files", "/usr/sbin")),
        ("/terminationMessagePath", json!("/usr/sbin/nft")),
        ("/securityContext/capabilities/add/-", json!("SYS_MODULE")),
        ("/securityContext/readOnlyRootFilesystem", json!(false)),
        ("/securityContext/capabilities/add", json!(["NET_ADMIN"])),
        ("/securityContext/runAsUser", json!(1000)),
        ("/securityContext/procMount", json!("Unmasked")),
    ];
    let of_agent = [
        ("/command", json!(["sh"])),
        ("/ports", json!([{ "containerPort": 80, "hostPort": 80 }])),
        ("/env/-", secret),
        ("/resources", json!({})),
        ("/resources/limits/example.com~1gpu", json!(1)),
        ("/volumeMounts/-", mount("private", "/mnt")),
        ("/volumeMounts/-", mount("state", "/mnt")),
        ("/volumeMounts/-", mount("files", "/mnt")),
        ("/volumeMounts/0/readOnly", json!(false)),
        ("/volumeMounts/1/readOnly", json!(false)),
        ("/securityContext", json!({ "privileged": true })),
        ("/securityContext/runAsUser", json!(0)),
        ("/securityContext/allowPrivilegeEscalation", json!(true)),
        ("/securityContext/capabilities", json!({})),
        ("/securityContext/capabilities/add", json!(["NET_RAW"])),
        ("/securityContext/seccompProfile", json!({ "type": "Unconfined" })),
        ("/securityContext/appArmorProfile", json!({ "type": "Unconfined" })),
    ];
    let below = |top: &str, changes: &[(&str, Value)]| {
        changes
            .iter()
            .map(|(path, value)| (format!("{top}{path}"), value.clone()))
            .collect::<Vec<_>>()
    };
    [below("", &of_pod), below(WALL, &of_wall), below(AGENT, &of_agent)].concat()
}

fn changed(spec: &Value, pointer: &str, value: Value) -> Value {
    let mut spec = spec.clone();
    let (parent, last) = pointer.rsplit_once('/').unwrap();
    match (spec.pointer_mut(parent).unwrap(), last.parse::<usize>()) {
        (Value::Array(list), Ok(index)) => list[index] = value,
        (Value::Array(list), Err(_)) => list.push(value),
        (object, _) => object[last.replace("~1", "/")] = value,
    }
    spec
}

#[test]
fn each_pod_that_is_wider_than_ringwalls_is_refused_at_admission() {
    let team = team("", "");
    let (running, pod) = hold_sandbox(&team);
    let jobs = team.kubectl("get jobs --output json").run().json();
    let own = &jobs["items"][0]["spec"]["template"]["spec"];
    let mut specs = vec![("own".to_owned(), own.clone())];
    specs.extend(
        wider()
            .into_iter()
            .map(|(pointer, value)| (pointer.clone(), changed(own, &pointer, value))),
    );
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        specs.push((
            field.to_owned(),
            changed(&changed(own, "/hostUsers", json!(true)), &format!("/{field}"), json!(true)),
        ));
    }

    let as_pod: fn(Value, &Value) -> Value = |metadata, spec| json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec });
    let as_job: fn(Value, &Value) -> Value = |metadata, spec| json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": { "template": { "spec": spec } } });
    for wrap in [as_pod, as_job] {
        let items = specs
            .iter()
            .enumerate()
            .map(|(number, (_, spec))| wrap(json!({ "name": format!("try-{number}") }), spec));
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": Value::from_iter(items) });
        let ran = team
            .kubectl("create --dry-run=server --output name --filename -")
            .input(list.to_string())
            .run();
        let admitted = ran
            .stdout
            .lines()
            .map(|name| &specs[name.rsplit('-').next().unwrap().parse::<usize>().unwrap()].0);
        assert_eq!(admitted.collect::<Vec<_>>(), ["own"], "{ran}");
        assert_eq!(ran.stderr.matches("denied request").count(), specs.len() - 1, "{ran}");
    }

    team.kubectl(&format!("set image pod/{} wall=other", name_of(&pod)))
        .run()
        .fails()
        .says("denied request");
    let may = |what: &str| {
        team.kubectl(&format!("auth can-i --as developer --as-group developers {what}")).run().code
            == 0
    };
    assert!(may("create jobs"));
    for what in [
        "create pods",
        "patch pods",
        "update jobs",
        "get secrets",
        "update pods --subresource ephemeralcontainers",
    ] {
        assert!(!may(what), "{what}");
    }
    running.finish().code(0);
}
