//! This module checks that the engine answers, and that its description of itself suits sandboxes.

use ringwall_docker::{Docker, Features, Info, probes};

use super::DoctorCheck;

const USE_ROOTFUL: &str = "use an engine that runs as root and maps no users, such as with \
                           `docker context use default`";

/// Checks the engine, and also returns it if it answers.
pub(super) async fn examine() -> (Vec<DoctorCheck>, Option<Docker>) {
    let docker = Docker::default();
    match probes::description(&docker).await {
        Ok((info, features)) => (of_description(&info, &features).into(), Some(docker)),
        Err(error) => {
            let skipped =
                ["users", "selinux", "limits"].map(|id| DoctorCheck::skip(id, "the engine"));
            let failed =
                DoctorCheck::of_error("engine", &error, "make `docker info` work for this user");
            ([failed].into_iter().chain(skipped).collect(), None)
        }
    }
}

fn of_description(info: &Info, features: &Features) -> [DoctorCheck; 4] {
    let has = |option: &str| info.security.iter().any(|name| name == option);
    let version = format!("{}, API {}, Linux {}", info.version, features.api, info.kernel);
    [
        if features.is_podman {
            DoctorCheck::warn(
                "engine",
                format!("Podman {version}, which is untested"),
                "use its root service (`sudo systemctl start podman.socket`), and go by `ringwall prove`",
            )
        } else {
            DoctorCheck::pass("engine", format!("Docker {version}"))
        },
        if has("rootless") || has("userns") {
            let detail = "the engine maps user ids, so the agent's files would not be yours";
            DoctorCheck::fail("users", detail, USE_ROOTFUL)
        } else {
            DoctorCheck::pass("users", "containers keep your uid")
        },
        if has("selinux") {
            DoctorCheck::warn(
                "selinux",
                "containers may be refused your project and Ringwall's state",
                "label both: `chcon -R -t container_file_t . ~/.local/state/ringwall`",
            )
        } else {
            DoctorCheck::pass("selinux", "the engine does not label containers")
        },
        if features.missing_limits.is_empty() {
            DoctorCheck::pass("limits", "memory, CPU and process limits work")
        } else {
            DoctorCheck::fail(
                "limits",
                format!("the engine cannot limit: {}", features.missing_limits.join(", ")),
                "turn those cgroup controllers on; on a Raspberry Pi, boot with cgroup_enable=memory",
            )
        },
    ]
}

#[cfg(test)]
mod tests {
    use ringwall_protocol::page::Status;

    use super::*;

    fn unpassed_ids(security: &[&str], is_podman: bool, missing: &[&'static str]) -> Vec<String> {
        let info = Info {
            version: "27.0.0".into(),
            kernel: "6.1".into(),
            architecture: "x86_64".into(),
            cpus: 2,
            security: security.iter().map(ToString::to_string).collect(),
        };
        let features = Features { api: "1.46".into(), is_podman, missing_limits: missing.into() };
        let found = of_description(&info, &features)
            .into_iter()
            .filter(|check| check.status != Status::Pass);
        found.inspect(|check| assert!(check.fix.is_some())).map(|check| check.id.into()).collect()
    }

    #[test]
    fn each_unusual_engine_is_named_with_a_fix() {
        assert!(unpassed_ids(&["seccomp"], false, &[]).is_empty());
        assert_eq!(unpassed_ids(&["rootless"], false, &["cpu"]), ["users", "limits"]);
        assert_eq!(unpassed_ids(&["userns"], false, &[]), ["users"]);
        assert_eq!(unpassed_ids(&["selinux"], true, &[]), ["engine", "selinux"]);
    }
}
