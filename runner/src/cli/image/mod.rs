//! This module implements `ringwall image build`.

mod push;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_docker::Docker;
use ringwall_docker::image::Builder;
use ringwall_sandbox::Engine;
use ringwall_sandbox::accept::{self, Consent};
use serde::Serialize;

pub(super) use self::push::registry_prefix;
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall image build
  ringwall image build --refresh
  RINGWALL_BASE_IMAGE=local ringwall image build  # ask no registry for the base";

/// Build and publish the images that sandboxes use
#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    Build(Args),
    Push(push::Args),
}

/// Build the images that are missing or stale, and print their names
///
/// Every command that starts a sandbox does this by itself. Run it to build ahead of time, or with
/// --refresh to take in security updates.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Which to build
    #[arg(value_enum, default_values_t = [Image::Appliance, Image::Agent])]
    images: Vec<Image>,
    /// Build anew with today's packages, even what is there
    #[arg(long)]
    refresh: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Image {
    /// The wall and the proxy
    Appliance,
    /// This project's agent
    Agent,
    /// The agent's image with no harness
    Tools,
    /// The same with Chromium
    Browser,
    /// What the others start from
    Base,
}

#[derive(Serialize)]
struct BuiltImage {
    image: Image,
    name: String,
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let args = match self {
            Command::Build(args) => args,
            Command::Push(args) => return args.run().await,
        };
        let docker = Docker::default();
        let builder = docker.builder(args.refresh).await?;
        let mut built = Vec::new();
        for image in args.images {
            built.push(BuiltImage { image, name: image.build(&builder, args.consent).await? });
        }
        for image in docker.prune_images().await? {
            ui::note(format_args!("Removed the superseded image {image}."));
        }
        if args.json {
            terminal::print_json(&built)?;
        } else {
            built.iter().try_for_each(|built| terminal::print(&built.name))?;
        }
        Ok(Exit::SUCCESS)
    }
}

impl Image {
    async fn build(self, builder: &Builder<'_>, consent: Consent) -> Result<String> {
        match self {
            Image::Appliance => builder.appliance().await,
            Image::Agent => {
                let project = Project::current()?;
                builder.agent(project.root(), accept::load(&project, consent)?.policy()).await
            }
            Image::Tools => builder.tools().await,
            Image::Browser => builder.browser().await,
            Image::Base => builder.base().await,
        }
    }
}
