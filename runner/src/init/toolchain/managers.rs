//! This module lists the package managers that `ringwall init` knows, and has the short recipes.

use ringwall_base::git::shell_word;
use ringwall_docker::image::cargo_settings;

use super::{Place, Recipe, node, python};

pub(super) struct Manager {
    /// This is its name in `ecosystems.toml`.
    pub(super) ecosystem: &'static str,
    /// These are patterns for the names of files.
    pub(super) locks: &'static str,
    pub(super) manifests: &'static str,
    pub(super) recipe: fn(&mut Place) -> Recipe,
}

pub(super) const MANAGERS: [Manager; 8] = [
    Manager {
        ecosystem: "node",
        locks: r"package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|yarn\.lock|bun\.lockb?",
        manifests: r"package\.json",
        recipe: node::recipe,
    },
    Manager {
        ecosystem: "python",
        locks: r"uv\.lock|poetry\.lock|Pipfile\.lock",
        manifests: r"pyproject\.toml|setup\.py|requirements\.txt|Pipfile",
        recipe: python::recipe,
    },
    Manager { ecosystem: "cargo", locks: r"Cargo\.lock", manifests: r"Cargo\.toml", recipe: cargo },
    Manager { ecosystem: "go", locks: r"go\.sum", manifests: r"go\.mod", recipe: go },
    Manager { ecosystem: "maven", locks: "mvnw", manifests: r"pom\.xml", recipe: maven },
    Manager {
        ecosystem: "gradle",
        locks: "gradlew",
        manifests: r"(?:build|settings)\.gradle(?:\.kts)?",
        recipe: gradle,
    },
    Manager {
        ecosystem: "bundler",
        locks: r"Gemfile\.lock",
        manifests: "Gemfile",
        recipe: bundler,
    },
    Manager {
        ecosystem: "composer",
        locks: r"composer\.lock",
        manifests: r"composer\.json",
        recipe: composer,
    },
];

/// Debian 12 has its newer Rust under the first name.
pub(in crate::init) const RUST_PACKAGE: &str = "cargo-web | cargo";

fn cargo(place: &mut Place) -> Recipe {
    let use_mirror = |mirror: String| {
        let lines: Vec<_> = cargo_settings(&mirror).lines().map(shell_word).collect();
        format!(r"mkdir -p ~/.cargo && printf '%s\n' {} > ~/.cargo/config.toml", lines.join(" "))
    };
    let locked = if place.has("Cargo.lock") { " --locked" } else { "" };
    let all = if place.text("Cargo.toml").contains("[workspace") { " --workspace" } else { "" };
    Recipe {
        manager: "cargo",
        packages: &[RUST_PACKAGE],
        tools: Vec::from_iter(place.registries.use_cargos_default().map(use_mirror)),
        install: vec![format!("cargo fetch{locked}")],
        inputs: place.inputs(&["Cargo.toml", "Cargo.lock", ".cargo"]),
        test: Some(format!("cargo test{all}{locked}")),
        ..Recipe::default()
    }
}

fn go(place: &mut Place) -> Recipe {
    Recipe {
        manager: "go",
        packages: &["golang-go"],
        env: place.default_registry("go").map(|url| ("GOPROXY", url)).into_iter().collect(),
        install: vec!["go mod download".into()],
        inputs: place.inputs(&["go.mod", "go.sum", "go.work"]),
        test: Some("go test ./...".into()),
        ..Recipe::default()
    }
}

fn maven(place: &mut Place) -> Recipe {
    let program = if place.has("mvnw") { "./mvnw" } else { "mvn" };
    Recipe {
        manager: "maven",
        packages: &["default-jdk-headless", "maven"],
        test: Some(format!("{program} --batch-mode test")),
        inputs: Some(Vec::new()),
        ..Recipe::default()
    }
}

fn gradle(place: &mut Place) -> Recipe {
    Recipe {
        manager: "gradle",
        packages: &["default-jdk-headless"],
        test: place.has("gradlew").then(|| "./gradlew --no-daemon test".into()),
        inputs: Some(Vec::new()),
        ..Recipe::default()
    }
}

fn bundler(place: &mut Place) -> Recipe {
    let test = [(".rspec", "rspec"), ("Rakefile", "rake test")];
    let test = test.iter().find(|(file, _)| place.has(file));
    Recipe {
        manager: "bundler",
        packages: &["ruby-bundler", "ruby-dev"],
        env: [("BUNDLE_PATH", "/home/agent/.bundle/gems".into())].into(),
        install: vec!["bundle install".into()],
        inputs: place.inputs(&["Gemfile", "Gemfile.lock", "*.gemspec"]),
        test: test.map(|(_, command)| format!("bundle exec {command}")),
        ..Recipe::default()
    }
}

fn composer(place: &mut Place) -> Recipe {
    let has_tests = ["phpunit.xml", "phpunit.xml.dist"].iter().any(|file| place.has(file));
    Recipe {
        manager: "composer",
        packages: &["composer", "php-curl", "php-mbstring", "php-xml"],
        install: vec!["composer install --no-interaction".into()],
        inputs: place.inputs(&["composer.json", "composer.lock"]),
        test: has_tests.then(|| "vendor/bin/phpunit".into()),
        ..Recipe::default()
    }
}
