//! A [`Team`] is a [`Project`] with a namespace of its own on the lab's [`Cluster`].
//!
//! Its user has only the shipped Role, logs in through an exec plugin, and has no Docker for any command
//! but `image push`. Pods reach the project's hosts, and nothing else outside the cluster.

use std::ffi::OsStr;
use std::ops::Deref;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::image::BUILD_PATIENCE;
use crate::{Cluster, Program, Project, docker, wait_for, wait_until};

/// One command may start a hundred pods, on a machine that other tests keep busy.
const PATIENCE: Duration = Duration::from_secs(1800);

pub struct Team {
    project: Project,
    pub cluster: &'static Cluster,
}

impl Team {
    /// `settings` are further keys of `[kubernetes]`. Nothing is pushed or applied yet.
    pub fn new(settings: &str) -> Team {
        let team = Team { cluster: Cluster::shared(), project: Project::new() };
        team.link_hosts();
        team.write_kubeconfig();
        let login = json!({ "auths": { Cluster::REGISTRY: { "auth": BASE64_STANDARD.encode("lab:made-up") } } });
        team.write(team.home.join(".docker/config.json"), login.to_string());
        team.configure(&format!(
            "registry = '{}/lab'\npull_secret = 'registry'\n{settings}",
            Cluster::REGISTRY
        ));
        team
    }

    /// Writes the user's settings, with these keys of `[kubernetes]` beside the context and the namespace.
    pub fn configure(&self, keys: &str) {
        let table = format!("[kubernetes]\ncontext = 'lab'\nnamespace = '{}'\n{keys}", self.name());
        self.write(self.home.join(".config/ringwall/config.toml"), format!("version = 1\n{table}"));
    }

    /// Pushes the accepted policy's images, and applies the manifests with these further flags.
    #[track_caller]
    pub fn install(&self, flags: &[&str]) {
        self.push(&[]);
        self.apply(&self.ringwall("kubernetes manifests --group developers").args(flags).ok());
    }

    /// Gives the names that `ringwall image push` prints.
    #[track_caller]
    pub fn push(&self, flags: &[&str]) -> String {
        // The lab's two registries share their storage, and know nothing of each other's uploads.
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock();
        self.project.ringwall(["image", "push"]).args(flags).patience(BUILD_PATIENCE).ok()
    }

    /// Gives the name, with a tag and no digest, that `ringwall image push` gives one of the lab's images.
    pub fn pushed_tag(&self, image: &str) -> String {
        let id = docker(["image", "inspect", "--format", "{{.Id}}", image]).ok();
        format!("{}/lab/ringwall-lab:{}", Cluster::REGISTRY, &id["sha256:".len()..][..20])
    }

    /// Applies `manifests` as the administrator, and waits until the API server enforces them.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.cluster.kubectl("apply --filename -").input(manifests).ok();
        self.add_pull_secret(self.name());
        wait_until("the admission policies to be in force", || {
            let tried = self.kubectl("create job wide --image none --dry-run=server").run();
            tried.stderr.contains("ValidatingAdmissionPolicy")
        });
    }

    pub fn add_pull_secret(&self, namespace: &str) {
        let login = format!(
            "--docker-server {} --docker-username lab --docker-password made-up",
            Cluster::REGISTRY
        );
        // It exists already if the manifests were applied before.
        self.cluster
            .kubectl(&format!("-n {namespace} create secret docker-registry registry {login}"))
            .run();
    }

    /// Prepares `ringwall` with the words of `line`, on the cluster.
    pub fn ringwall(&self, line: &str) -> Program {
        self.on_network(self.installed()).args(line.split(' '))
    }

    /// Prepares a program to run as the user, on the cluster's network.
    pub fn on_network(&self, program: impl AsRef<OsStr>) -> Program {
        let net = format!("--net={}", self.cluster.network);
        let setpriv = self.program_as_root("nsenter").args([&net, "setpriv"]);
        self.as_user(setpriv, program)
            .without_env("RINGWALL_NETWORK")
            .envs([("RINGWALL_ENGINE", "kubernetes"), ("DOCKER_HOST", "unix:///no/docker.sock")])
            .patience(PATIENCE)
    }

    /// Prepares `kubectl` with the words of `line`, as the administrator, in the team's namespace.
    pub fn kubectl(&self, line: &str) -> Program {
        self.cluster.kubectl(&format!("--namespace {} {line}", self.name()))
    }

    pub fn pods(&self) -> Vec<Value> {
        self.kubectl("get pods --output json").run().code(0).json()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Waits for a pod whose agent runs for this purpose, such as `run` or `implementer`, and gives it.
    pub fn pod(&self, purpose: &str) -> Value {
        wait_for(&format!("a pod for {purpose}"), || {
            let is_meant = |pod: &Value| {
                pod["metadata"]["annotations"]["ringwall.purpose"] == purpose
                    && pod["metadata"]["deletionTimestamp"].is_null()
                    && pod["status"]["phase"] == "Running"
            };
            self.pods().into_iter().find(is_meant)
        })
    }

    /// Waits until the namespace has no Job and no pod.
    pub fn await_empty(&self) {
        wait_until("the namespace to be empty", || {
            self.kubectl("get jobs,pods --output name").ok().is_empty()
        });
    }

    /// Joins the project's hosts to the control plane, which routes between them and the pods.
    fn link_hosts(&self) {
        let (name, hosts) = (self.name(), &self.hosts);
        let link = format!(
            "link add {name} up type veth peer name cluster netns {}\nroute add {} dev {name}",
            hosts.namespace.path(),
            hosts.range()
        );
        self.cluster.program(["ip", "-batch", "-"]).input(link).ok();
        let control = Cluster::CONTROL;
        hosts.namespace.ip(&format!(
            "link set cluster up\nroute add {control} dev cluster\nroute add 10.244.0.0/16 via {control}"
        ));
    }

    /// The current context is another, so only the settings lead to the lab.
    fn write_kubeconfig(&self) {
        let mut config = self.cluster.developer();
        let user = config["users"][0]["user"].take();
        let pem = |key: &str| {
            String::from_utf8(BASE64_STANDARD.decode(user[key].as_str().unwrap()).unwrap()).unwrap()
        };
        let version = "client.authentication.k8s.io/v1";
        let status = json!({ "clientCertificateData": pem("client-certificate-data"), "clientKeyData": pem("client-key-data") });
        let login = self.home.join(".kube/login.json");
        self.write(
            &login,
            json!({ "apiVersion": version, "kind": "ExecCredential", "status": status })
                .to_string(),
        );
        let plugin = json!({ "apiVersion": version, "command": "cat", "args": [login], "interactiveMode": "Never" });
        config["users"][0]["user"] = json!({ "exec": plugin });
        config["current-context"] = json!("elsewhere");
        self.write(self.home.join(".kube/config"), config.to_string());
    }
}

impl Deref for Team {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.cluster
            .kubectl(&format!("delete namespace --wait=false {0} {0}-watch", self.name()))
            .run();
    }
}
