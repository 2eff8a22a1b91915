//! What the engine's machine can do. It may be a virtual one, so containers are asked.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_sandbox::engine::{Access, Chunk, Container, Engine, Mount, Stdio};
use ringwall_sandbox::image;
use serde::Deserialize;
use tempfile::TempDir;

use super::Finding;

/// Ends a probe that hangs, or whose doctor was killed. The wall is ready within a second.
const PROBE_SECONDS: &str = "60";

const WALL_READY: &str = "the cell is ready";

const LOAD_MODULES: &str = "on the engine's machine: `sudo modprobe -a nf_tables nft_chain_nat \
                            nft_redir nft_reject_inet`";

const SHARE_FOLDERS: &str = "run Ringwall on the engine's own machine, outside any container; or \
                             share the project and the state folder with it, at the same paths";

/// What `ringwall-init features` prints.
#[derive(Deserialize)]
struct Confinement {
    landlock: Option<u32>,
    seccomp: bool,
}

pub(super) async fn examine(
    engine: Option<&Engine>,
    project: Option<&Project>,
    landlock_optional: bool,
) -> Vec<Finding> {
    let without = |images, needs| {
        let rest = ["mounts", "nftables", "landlock", "seccomp"].map(|id| Finding::skip(id, needs));
        [images].into_iter().chain(rest).collect()
    };
    let Some(engine) = engine else {
        return without(Finding::skip("images", "the engine"), "the engine");
    };
    let image = match image::ensure_appliance(engine).await {
        Ok(image) => image,
        Err(error) => {
            let fix = "mend the cause, and try it with `ringwall image build appliance`";
            return without(Finding::of_error("images", &error, fix), "the appliance image");
        }
    };
    let (mounts, wall, confinement) = tokio::join!(
        of_mounts(engine, &image, project),
        wall(engine, &image),
        confinement(engine, &image)
    );
    let [landlock, seccomp] = of_confinement(confinement, landlock_optional);
    vec![Finding::pass("images", &image), mounts, of_wall(wall), landlock, seccomp]
}

async fn of_mounts(engine: &Engine, image: &str, project: Option<&Project>) -> Finding {
    let (Some(project), Ok(fresh)) = (project, fresh_state_folder()) else {
        return Finding::skip("mounts", "the state folder");
    };
    match mounts(engine, image, project.root(), fresh.path()).await {
        Ok(()) => Finding::pass("mounts", "the engine sees the project and the state folder"),
        Err(error) => Finding::fail("mounts", error, SHARE_FOLDERS),
    }
}

fn fresh_state_folder() -> Result<TempDir> {
    let home = state::state_home()?;
    state::make_private_folder(&home)?;
    Ok(TempDir::with_prefix_in("doctor-", home)?)
}

fn of_wall(tried: Result<()>) -> Finding {
    match tried {
        Ok(()) => Finding::pass("nftables", "a wall set up its cell"),
        Err(error) => Finding::fail("nftables", error, LOAD_MODULES),
    }
}

fn of_confinement(tried: Result<Confinement>, landlock_optional: bool) -> [Finding; 2] {
    let found = match tried {
        Ok(found) => found,
        Err(error) => {
            let fix = "install the programs that are built for the engine's processor";
            return [
                Finding::fail("landlock", error, fix),
                Finding::skip("seccomp", "init to run"),
            ];
        }
    };
    let missing = if landlock_optional { Finding::warn } else { Finding::fail };
    let landlock = match found.landlock {
        Some(abi) => Finding::pass("landlock", format!("ABI {abi}")),
        None => missing(
            "landlock",
            "containers have no Landlock",
            "boot Linux 5.13 or later with landlock in its lsm= list, or do without: \
             `landlock = \"optional\"` under [sandbox]",
        ),
    };
    let seccomp = if found.seccomp {
        Finding::pass("seccomp", "filters can be installed")
    } else {
        let detail = "containers cannot install a seccomp filter";
        Finding::fail("seccomp", detail, "use a kernel built with CONFIG_SECCOMP_FILTER")
    };
    [landlock, seccomp]
}

async fn wall(engine: &Engine, image: &str) -> Result<()> {
    let container = Container {
        capabilities: vec!["NET_ADMIN"],
        mounts: vec![Mount::Tmpfs { target: "/run".into(), options: "size=1m".into() }],
        ..probe(image, &["ringwall-proxy", "wall", "--socket", "/run/wall.sock"])
    };
    output_until(engine, "wall", &container, WALL_READY).await.map(drop)
}

/// The engine refuses a mount whose source it lacks. The project's folder alone would not do: a
/// machine that the engine shares with others may have one of that name.
async fn mounts(engine: &Engine, image: &str, project: &Path, fresh: &Path) -> Result<()> {
    let mounts = [(project, "/project"), (fresh, "/state")];
    let mounts = mounts.map(|(source, target)| Mount::bind(source, target, Access::Read));
    let container = Container { mounts: mounts.into(), ..probe(image, &["echo", "mounted"]) };
    output_until(engine, "mounts", &container, "mounted").await.map(drop)
}

async fn confinement(engine: &Engine, image: &str) -> Result<Confinement> {
    let container = probe(image, &["ringwall-init", "features"]);
    let output = output_until(engine, "init", &container, "}").await?;
    serde_json::from_str(&output).with_context(|| format!("init printed {output:?}"))
}

fn probe(image: &str, command: &[&str]) -> Container {
    let words = ["timeout", PROBE_SECONDS].into_iter().chain(command.iter().copied());
    Container {
        image: image.into(),
        entrypoint: Some(words.map(str::to_owned).collect()),
        stdio: Stdio::Pipes,
        ..Container::default()
    }
}

/// Runs a container until it prints `mark`, and gives what it printed.
async fn output_until(
    engine: &Engine,
    role: &str,
    container: &Container,
    mark: &str,
) -> Result<String> {
    let name = format!("ringwall-doctor-{}-{role}", state::random_id()?);
    let id = engine.create(&name, container).await?;
    let watch = async {
        let mut streams = engine.attach(&id, container.stdio).await?;
        engine.start(&id).await?;
        let mut output = String::new();
        while !output.contains(mark) {
            match streams.output.next().await? {
                Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) => {
                    output.push_str(&String::from_utf8_lossy(&bytes));
                }
                None => bail!("the probe of the {role} failed: {}", output.trim()),
            }
        }
        Ok(output)
    };
    let output = watch.await;
    engine.remove(&id).await?;
    output
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use ringwall_protocol::page::Status::{Fail, Pass, Skip, Warn};

    use super::*;

    #[test]
    fn each_lack_of_the_kernel_is_named_apart() {
        let judged = |tried, optional| of_confinement(tried, optional).map(|it| it.status);
        let has = |landlock, seccomp| Ok(Confinement { landlock, seccomp });
        assert_eq!(judged(has(Some(1), true), false), [Pass, Pass]);
        assert_eq!(judged(has(None, true), true), [Warn, Pass]);
        assert_eq!(judged(has(None, false), false), [Fail, Fail]);
        assert_eq!(judged(Err(anyhow!("exec format error")), true), [Fail, Skip]);
        assert!(of_wall(Err(anyhow!("no such table"))).fix.unwrap().contains("nf_tables"));
    }
}
