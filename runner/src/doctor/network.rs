//! This module checks that the proxy can have an engine network to dial out from.

use anyhow::Result;
use ringwall_docker::{Docker, probes};

use super::DoctorCheck;

const ID: &str = "network";

/// Checks the network `named`, if the user chose one, and otherwise that the engine can make one
/// for the project.
pub(super) async fn examine(engine: Option<&Docker>, named: Option<&str>) -> DoctorCheck {
    let Some(engine) = engine else { return DoctorCheck::skip(ID, "the engine") };
    let Some(name) = named else { return of_trial(probes::network(engine).await) };
    let fix =
        "name one that `docker network ls` or `podman network ls` lists, or unset RINGWALL_NETWORK";
    match probes::has_network(engine, name).await {
        Ok(true) => DoctorCheck::pass(ID, name),
        Ok(false) => {
            DoctorCheck::fail(ID, format!("the engine has no network called `{name}`"), fix)
        }
        Err(error) => DoctorCheck::fail(ID, error, fix),
    }
}

/// Judges an attempt to make a network. A failure is only a warning, because the project may have
/// its network already, and starting a sandbox frees idle networks.
fn of_trial(tried: Result<()>) -> DoctorCheck {
    match tried {
        Ok(()) => DoctorCheck::pass(ID, "the engine can make one for the project"),
        Err(error) => DoctorCheck::warn(
            ID,
            error,
            "free addresses with `docker network prune`, or name a network in RINGWALL_NETWORK",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_that_is_out_of_addresses_gets_a_fix() {
        let check = of_trial(Err(anyhow::anyhow!("no address pool is left")));
        assert!(check.detail.contains("pool") && check.fix.unwrap().contains("prune"));
    }
}
