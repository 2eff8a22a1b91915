//! This module gets the images that a sandbox needs. Each is built when it is missing, from recipes
//! in `images/`.

mod agent;
mod base;
mod builder;
mod harness;
mod lock;
mod memo;
mod programs;
mod progress;
mod prune;
mod push;
mod recipe;
mod sources;
mod stage;

use anyhow::{Context, Result, ensure};
use ringwall_base::error::Failure;
use ringwall_base::ui;

pub use self::builder::Builder;
use self::builder::ParentImage;
pub use self::programs::REMEDY as PROGRAMS_REMEDY;
pub(crate) use self::prune::prune;
use self::recipe::Recipe;
pub use self::sources::{cargo_mirror, cargo_settings};

/// Fails unless the appliance's programs are beside the runner's, and are static. Without them, the
/// engine compiles its own.
pub fn check_programs() -> Result<()> {
    programs::find().map(drop)
}

impl Builder<'_> {
    /// Gets the image of the wall and the proxy, which has both programs in `/ringwall`. They are the
    /// ones beside the runner if the engine can run those, and otherwise the engine compiles them.
    pub async fn appliance(&self) -> Result<String> {
        self.noting_use(prune::EVERY_PROJECT, self.find_appliance()).await
    }

    async fn find_appliance(&self) -> Result<String> {
        let unfit = match programs::find() {
            Ok(programs) => {
                let recipes = [Recipe::System, Recipe::Appliance(programs)];
                // If the image exists, a start needs no further request to the engine.
                if let Some(name) = self.existing(&ParentImage::Base, &recipes).await? {
                    return Ok(name);
                }
                let processor = &self.client.platform().await?.architecture;
                match recipes[1]
                    .programs()
                    .iter()
                    .try_for_each(|program| program.runs_on(processor))
                {
                    Ok(()) => return self.stack(&ParentImage::Base, &recipes).await,
                    Err(unfit) => unfit,
                }
            }
            Err(unfit) => unfit,
        };
        let recipes = [Recipe::System, Recipe::Compiled { rust: stage::rust_image() }];
        if let Some(name) = self.existing(&ParentImage::Base, &recipes).await? {
            return Ok(name);
        }
        ui::note(format_args!(
            "{unfit:#}\nThe engine will compile the proxy and init. That takes minutes, once."
        ));
        self.stack(&ParentImage::Base, &recipes).await.with_context(|| {
            Failure::system("cannot compile the appliance's programs").hint(PROGRAMS_REMEDY)
        })
    }

    /// Gets the agent's image as it is before any harness is added.
    pub async fn tools(&self) -> Result<String> {
        self.stack(&ParentImage::Base, &[Recipe::Tools]).await
    }

    /// Gets the image of [`Builder::tools`] with this very program added.
    pub async fn runner(&self) -> Result<String> {
        ensure!(
            cfg!(target_os = "linux"),
            Failure::usage("only a runner on Linux can make its own image")
        );
        let program = std::fs::read(std::env::current_exe()?)?;
        self.stack(&ParentImage::Base, &[Recipe::Tools, Recipe::Runner(program)]).await
    }

    /// Gets the image of [`Builder::tools`] with Chromium added.
    pub async fn browser(&self) -> Result<String> {
        self.stack(&ParentImage::Base, &[Recipe::Tools, Recipe::Browser]).await
    }
}
