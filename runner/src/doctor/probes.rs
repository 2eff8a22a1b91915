//! This module checks what the engine's machine can do. That may be a virtual machine, so the
//! checks run in containers.

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_docker::Docker;
use ringwall_docker::probes::{self, Confinement};
use tempfile::TempDir;

use super::DoctorCheck;

const LOAD_MODULES: &str = "on the engine's machine: `sudo modprobe -a nf_tables nft_chain_nat \
                            nft_redir nft_reject_inet`";

const SHARE_FOLDERS: &str = "run Ringwall on the engine's own machine, outside any container; or \
                             share the project and the state folder with it, at the same paths";

pub(super) async fn examine(
    engine: Option<&Docker>,
    project: Option<&Project>,
    landlock_optional: bool,
) -> Vec<DoctorCheck> {
    let without = |images, needs| {
        let rest =
            ["mounts", "nftables", "landlock", "seccomp"].map(|id| DoctorCheck::skip(id, needs));
        [images].into_iter().chain(rest).collect()
    };
    let Some(engine) = engine else {
        return without(DoctorCheck::skip("images", "the engine"), "the engine");
    };
    let image = match async { engine.builder(false).await?.appliance().await }.await {
        Ok(image) => image,
        Err(error) => {
            let fix = "mend the cause, and try it with `ringwall image build appliance`";
            return without(DoctorCheck::of_error("images", &error, fix), "the appliance image");
        }
    };
    let (mounts, wall, confinement) = tokio::join!(
        of_mounts(engine, &image, project),
        probes::wall(engine, &image),
        probes::confinement(engine, &image)
    );
    let [landlock, seccomp] = of_confinement(confinement, landlock_optional);
    vec![DoctorCheck::pass("images", &image), mounts, of_wall(wall), landlock, seccomp]
}

async fn of_mounts(engine: &Docker, image: &str, project: Option<&Project>) -> DoctorCheck {
    let (Some(project), Ok(fresh)) = (project, fresh_state_folder()) else {
        return DoctorCheck::skip("mounts", "the state folder");
    };
    match probes::mounts(engine, image, project.root(), fresh.path()).await {
        Ok(()) => DoctorCheck::pass("mounts", "the engine sees the project and the state folder"),
        Err(error) => DoctorCheck::fail("mounts", error, SHARE_FOLDERS),
    }
}

fn fresh_state_folder() -> Result<TempDir> {
    let home = state::state_home()?;
    state::make_private_folder(&home)?;
    Ok(TempDir::with_prefix_in("doctor-", home)?)
}

fn of_wall(tried: Result<()>) -> DoctorCheck {
    match tried {
        Ok(()) => DoctorCheck::pass("nftables", "a wall set up its cell"),
        Err(error) => DoctorCheck::fail("nftables", error, LOAD_MODULES),
    }
}

fn of_confinement(tried: Result<Confinement>, landlock_optional: bool) -> [DoctorCheck; 2] {
    let found = match tried {
        Ok(found) => found,
        Err(error) => {
            let fix = "install the programs that are built for the engine's processor";
            return [
                DoctorCheck::fail("landlock", error, fix),
                DoctorCheck::skip("seccomp", "init to run"),
            ];
        }
    };
    let missing = if landlock_optional { DoctorCheck::warn } else { DoctorCheck::fail };
    let landlock = match found.landlock {
        Some(abi) => DoctorCheck::pass("landlock", format!("ABI {abi}")),
        None => missing(
            "landlock",
            "containers have no Landlock",
            "boot Linux 5.13 or later with landlock in its lsm= list, or do without: \
             `landlock = \"optional\"` under [sandbox]",
        ),
    };
    let seccomp = if found.seccomp {
        DoctorCheck::pass("seccomp", "filters can be installed")
    } else {
        let detail = "containers cannot install a seccomp filter";
        DoctorCheck::fail("seccomp", detail, "use a kernel built with CONFIG_SECCOMP_FILTER")
    };
    [landlock, seccomp]
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use ringwall_protocol::page::Status::{Fail, Pass, Skip, Warn};

    use super::*;

    #[test]
    fn each_lack_of_the_kernel_is_named_apart() {
        let judged = |tried, optional| of_confinement(tried, optional).map(|check| check.status);
        let has = |landlock, seccomp| Ok(Confinement { landlock, seccomp });
        assert_eq!(judged(has(Some(1), true), false), [Pass, Pass]);
        assert_eq!(judged(has(None, true), true), [Warn, Pass]);
        assert_eq!(judged(has(None, false), false), [Fail, Fail]);
        assert_eq!(judged(Err(anyhow!("exec format error")), true), [Fail, Skip]);
        assert!(of_wall(Err(anyhow!("no such table"))).fix.unwrap().contains("nf_tables"));
    }
}
