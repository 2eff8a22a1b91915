//! Runs the engine's own client, and looks into containers with it.

use std::ffi::OsStr;
use std::net::Ipv4Addr;

use crate::{Program, engine_variable, wait_until};

/// Prepares `docker` with these arguments.
pub fn docker(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
    Program::new("docker").envs(engine_variable()).args(args)
}

/// Names a container, by its name or its id. The [`Project`](crate::Project) that it belongs to
/// removes it.
pub struct Container(pub String);

impl Container {
    /// Gives the container's address on the lab's network.
    pub fn address(&self) -> Ipv4Addr {
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        docker(["inspect", "--format", format, &self.0]).ok().trim().parse().unwrap()
    }

    pub fn inspect(&self) -> serde_json::Value {
        docker(["inspect", &self.0]).run().code(0).json()[0].take()
    }

    /// Prepares a shell script to run in the container by a plain `docker exec`.
    pub fn sh(&self, script: &str) -> Program {
        docker(["exec", &self.0, "sh", "-ec", script])
    }

    pub fn logs(&self) -> String {
        let ran = docker(["logs", &self.0]).run();
        ran.stdout + &ran.stderr
    }

    /// Waits until the container has printed `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(text, || {
            let running = self.inspect()["State"]["Running"] == true;
            let logs = self.logs();
            assert!(running || logs.contains(text), "{} ended before {text:?}:\n{logs}", self.0);
            logs.contains(text)
        });
    }
}
