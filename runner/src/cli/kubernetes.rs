//! This module implements `ringwall kubernetes manifests`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;
use ringwall_base::error::Exit;
use ringwall_base::ui;
use ringwall_docker::Docker;
use ringwall_kubernetes::{Installation, Watcher};
use ringwall_work::harness::user_defaults_text;
use toml_edit::DocumentMut;

use crate::{engine, terminal};

const EXAMPLES: &str = "Examples:
  ringwall kubernetes manifests --group developers | kubectl apply -f -
  ringwall kubernetes manifests --pods 60 --watch https://git.example.com/team/app.git";

/// Ready a Kubernetes cluster for sandboxes
#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    Manifests(Args),
}

/// Print the namespace, Role, quota and admission policies that an administrator applies
///
/// The policies name the appliance's image, so apply them again after each upgrade.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Give this user the Role
    #[arg(long = "user", value_name = "NAME")]
    users: Vec<String>,
    /// Give this group the Role
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// The most pods at once
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    pods: u32,
    /// Admit this image as the appliance too, such as the last release's
    #[arg(long = "also-appliance", value_name = "IMAGE")]
    other_appliances: Vec<String>,
    /// Add `ringwall watch` as a Deployment, on a clone of this repository
    #[arg(long, value_name = "URL")]
    watch: Option<String>,
    /// How many units that `watch` works on at once
    #[arg(long, value_name = "N", default_value_t = 10, requires = "watch")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// The size of its volume
    #[arg(long, value_name = "SIZE", default_value = "50GiB", requires = "watch")]
    storage: ByteSize,
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let Command::Manifests(args) = self;
        let watcher = match &args.watch {
            Some(repository) => Some(args.watcher(repository).await?),
            None => None,
        };
        let Args { users, groups, pods, other_appliances, .. } = args;
        if users.is_empty() && groups.is_empty() && watcher.is_none() {
            ui::warn("nobody gets the Role: name them with `--user` or `--group`");
        }
        let installation = Installation { users, groups, pods, other_appliances, watcher };
        terminal::print(engine::kubernetes().manifests(&installation).await?.trim_end())?;
        Ok(Exit::SUCCESS)
    }
}

impl Args {
    /// The watcher gets the user's settings. It has no kubeconfig and no Docker, so it is given no
    /// context, and the appliance by name.
    async fn watcher(&self, repository: &str) -> Result<Watcher> {
        let cluster = engine::kubernetes();
        let mut settings: DocumentMut = user_defaults_text()?.parse()?;
        settings.entry("version").or_insert(toml_edit::value(1));
        let table = settings.entry("kubernetes").or_insert(toml_edit::table());
        table.as_table_like_mut().and_then(|table| table.remove("context"));
        table["appliance"] = toml_edit::value(cluster.appliance().await?);
        let local_image = match cluster.settings()?.registry {
            Some(_) => None,
            None => Some(Docker::default().builder(false).await?.runner().await?),
        };
        Ok(Watcher {
            repository: repository.to_owned(),
            parallel: self.parallel.into(),
            storage: self.storage.as_u64(),
            settings: settings.to_string(),
            local_image,
        })
    }
}
