//! This module checks that the engine answers, and says what it is.

use std::sync::Arc;

use ringwall_docker::{Docker, Platform};

use super::DoctorCheck;

/// An engine that answers, with what it says of itself.
pub(super) struct FoundEngine {
    pub(super) docker: Arc<Docker>,
    pub(super) platform: Platform,
}

/// Checks the engine, and also returns it if it answers.
pub(super) async fn examine() -> ([DoctorCheck; 2], Option<FoundEngine>) {
    let docker = Arc::<Docker>::default();
    match docker.platform().await.cloned() {
        Ok(platform) => (of_platform(&platform), Some(FoundEngine { docker, platform })),
        Err(error) => {
            let fix = "make `docker info` or `podman info` work for this user";
            let failed = DoctorCheck::of_error("engine", &error, fix);
            ([failed, DoctorCheck::skip("selinux", "the engine")], None)
        }
    }
}

fn of_platform(platform: &Platform) -> [DoctorCheck; 2] {
    let Platform { product, version, api, kernel, .. } = platform;
    let traits = [
        (platform.is_rootless(), ", rootless"),
        (platform.is_snap, ", from the snap"),
        (platform.is_elsewhere, ", on another machine"),
        (platform.copies_shares, ", with clones and state copied to its volumes"),
    ];
    let traits: String = traits.iter().filter(|(holds, _)| *holds).map(|(_, text)| *text).collect();
    let selinux = match platform.has("selinux") {
        true => "sandboxes run without a label, so that none of your files is relabelled",
        false => "the engine does not label containers",
    };
    [
        DoctorCheck::pass(
            "engine",
            format!("{product:?} {version}, API {api}, Linux {kernel}{traits}"),
        ),
        DoctorCheck::pass("selinux", selinux),
    ]
}
