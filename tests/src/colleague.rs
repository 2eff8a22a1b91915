//! A [`Colleague`] has a clone of a [`Project`], git and Docker, and nothing of Ringwall's.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::image::BUILD_PATIENCE;
use crate::{Container, Program, Project, Ran, docker, engine_api, engine_variable, registry};

pub struct Colleague {
    /// This is the clone.
    pub dir: PathBuf,
    home: PathBuf,
}

impl Project {
    /// Runs `ringwall init --shared`, and commits all. The engine then forgets the pushed names, so that
    /// Compose must get the images from the registry.
    pub fn share(&self) -> Ran {
        self.share_with(|init| init)
    }

    /// Does the same, with the command as `change` gives it.
    pub fn share_with(&self, change: impl FnOnce(Program) -> Program) -> Ran {
        let ran = registry::pushing(|address| {
            let prefix = format!("{address}/{}", self.name());
            let init = self.ringwall(["init", "--yes", "--shared", &prefix]);
            let ran = change(init).patience(BUILD_PATIENCE).run();
            let pushed = format!("--filter=reference={prefix}/*");
            let names = docker(["images", "--format={{.Repository}}:{{.Tag}}", &pushed]).ok();
            for name in names.lines().filter(|name| !name.ends_with("<none>")) {
                docker(["rmi", name]).ok();
            }
            ran
        });
        self.sh("git add --all; git commit --quiet --allow-empty --message Share").ok();
        ran
    }
}

impl Colleague {
    /// This is the colleague's uid and gid.
    pub const USER: u32 = 5678;

    /// Clones the project into a new home called `home`, as a folder whose name ends with `ending`.
    pub fn new(project: &Project, home: &str, ending: &str) -> Colleague {
        let home = project.scratch(home);
        let dir = home.join(format!("{}{ending}", project.name()));
        let settings =
            "[user]\nname = A Colleague\nemail = colleague@a.test\n[safe]\ndirectory = *\n";
        project.write(home.join(".gitconfig"), settings);
        Program::new("chown").args(["-R", &format!("{0}:{0}", Self::USER)]).arg(&home).ok();
        let colleague = Colleague { dir, home };
        let clone = colleague.program("git").args(["clone", "--quiet", "--no-local"]);
        clone.dir(&colleague.home).arg(&project.dir).arg(&colleague.dir).ok();
        colleague
    }

    /// Prepares `docker compose` with these words, and the right `RINGWALL_USER`.
    pub fn compose(&self, words: &str) -> Program {
        self.program("docker").arg("compose").args(words.split(' ')).patience(BUILD_PATIENCE / 6)
    }

    /// Prepares a shell script to run on the host, in the clone.
    pub fn sh(&self, script: &str) -> Program {
        self.program("sh").args(["-ec", script])
    }

    /// Lists the containers of the clone's Compose project, whether they run or not.
    pub fn containers(&self) -> Vec<Container> {
        let names = self.compose("ps --all --format {{.Name}}").ok();
        names.lines().map(|name| Container(name.to_owned())).collect()
    }

    fn program(&self, program: impl AsRef<OsStr>) -> Program {
        let engine_group = fs::metadata(engine_api::socket()).unwrap().gid();
        Program::new("setpriv")
            .args([format!("--reuid={}", Self::USER), format!("--regid={}", Self::USER)])
            .arg(format!("--groups={engine_group}"))
            .arg(program)
            .dir(&self.dir)
            .envs(engine_variable())
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.home)
            .env("RINGWALL_USER", format!("{0}:{0}", Self::USER))
    }
}
