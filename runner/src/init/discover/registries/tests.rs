use super::*;
use crate::init::files::folder_with;

/// Returns the entries that are found for a project with these files. A path that starts with `~/`
/// is in the user's home.
fn found(files: &[(&str, &str)]) -> Vec<String> {
    found_after(files, |_| None).1
}

/// Does the same after `ask`, and gives its answer too.
fn found_after(
    files: &[(&str, &str)],
    ask: fn(&mut Registries) -> Option<String>,
) -> (Option<String>, Vec<String>) {
    let (users, own): (Vec<_>, Vec<_>) = files.iter().partition(|(path, _)| path.starts_with("~/"));
    let (above_home, project) = (folder_with(&users), folder_with(&own));
    let user = UserEnvironment {
        home: above_home.path().join("~"),
        variable: |name| (name == "GOPROXY").then(|| "https://go.test|http://b.test,direct".into()),
        output: |program, arguments| {
            match (program, arguments[0]) {
                ("npm", _) => "https://default.test/\n",
                ("python3", "-c") => "https://index.test/simple https://files.test\n",
                _ => "",
            }
            .into()
        },
    };
    let files = ProjectFiles::list(project.path());
    let mut registries = Registries::find(&files, &user);
    let answer = ask(&mut registries);
    let found = registries.finish();
    (answer, found.iter().map(|(entry, found)| format!("{entry} {}", found.source)).collect())
}

/// Each sample names `r.test` as a registry, and most name `no.test` as something else.
const SAMPLES: &[(&str, &str)] = &[
    (
        "package-lock.json",
        r#"{"packages":{"a":{"resolved": "https://r.test/@s/a.tgz","funding":{"url":"https://no.test"}},
           "b":{"resolved":"git+https://no.test/b.git"}}}"#,
    ),
    ("web/yarn.lock", "# see https://no.test\na@1:\n  resolved \"https://r.test/a.tgz#1\"\n"),
    (
        "pnpm-lock.yaml",
        "resolution: {tarball: https://r.test/a.tgz}\ndeprecated: https://no.test\n",
    ),
    ("bun.lock", r#""a": ["a@1.0.0", "https://r.test/a.tgz", {}, "sha512-x"],"#),
    (".npmrc", "@s:registry = https://r.test/\n; registry=https://no.test\nproxy=http://no.test\n"),
    (".yarnrc", "registry \"https://r.test\"\n"),
    (".yarnrc.yml", "npmRegistryServer: 'https://r.test'\nnpmPublishRegistry: https://no.test\n"),
    ("bunfig.toml", "[install]\nregistry = { url = \"https://r.test\", token = \"x\" }\n"),
    ("uv.lock", "source = { registry = \"https://r.test/simple\" }\n"),
    ("poetry.lock", "[package.source]\ntype = \"legacy\"\nurl = \"https://r.test/simple\"\n"),
    (
        "pyproject.toml",
        "[project.urls]\nurl = \"https://no.test\"\n[[tool.uv.index]]\nname = \"a\"\nurl = 'https://r.test'\n",
    ),
    ("requirements-dev.txt", "--extra-index-url=https://r.test/simple\nsix # https://no.test\n"),
    ("pip.conf", "[global]\nextra-index-url =\n    https://r.test/simple\n"),
    (
        "Cargo.lock",
        "source = \"registry+https://no.test/rust-lang/index\"\nsource = \"sparse+https://r.test/\"\n",
    ),
    (".cargo/config.toml", "[source.mirror]\nregistry = \"sparse+https://r.test/index/\"\n"),
    (
        "pom.xml",
        "<url>https://no.test</url><repositories><repository><id>a</id>\n<url>\nhttps://r.test/m</url>\
         </repository></repositories><distributionManagement><repository><url>https://no.test</url>\
         </repository></distributionManagement>",
    ),
    ("build.gradle", "repositories {\n  maven {\n    url 'https://r.test/m'\n  }\n}\n"),
    ("settings.gradle.kts", "maven(\"https://r.test/m\")\n// maven(\"https://no.test\")\n"),
    ("gradle/wrapper/gradle-wrapper.properties", "distributionUrl=https\\://r.test/g.zip\n"),
    ("Gemfile.lock", "GIT\n  remote: https://no.test/a.git\n\nGEM\n  remote: https://r.test/\n"),
    ("Gemfile", "source \"https://r.test\"\n"),
    (
        "composer.lock",
        r#"{"source":{"url":"https://no.test"},"dist": {"type":"zip","url":"https:\/\/r.test\/a"}}"#,
    ),
];

#[test]
fn each_kind_of_file_gives_its_registry_and_no_other_host() {
    for (path, text) in SAMPLES {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for text in [*text, &windows] {
            assert_eq!(found(&[(path, text)]), [format!("r.test {path}")], "{text:?}");
        }
    }
}

#[test]
fn no_part_of_a_login_is_copied() {
    let lines = "registry=https://me:hunter2@r.test:8443/token/?key=hunter2\n\
                 @a:registry=https://hunter2@r.test:8443/\n\
                 @b:registry=https://hunter2/more@r.test/\n";
    assert_eq!(found(&[(".npmrc", lines)]), ["r.test:8443 .npmrc"]);
}

#[test]
fn the_users_settings_count_only_for_what_the_project_uses() {
    let npmrc = ("~/.npmrc", "registry=https://r.test");
    assert_eq!(found(&[npmrc, ("package.json", "{}")]), ["r.test ~/.npmrc"]);
    assert_eq!(found(&[npmrc, ("go.mod", "")]), ["http://b.test $GOPROXY", "go.test $GOPROXY"]);
}

#[test]
fn the_package_manager_is_asked_when_no_file_names_a_registry() {
    let dependency = ("node_modules/a/.npmrc", "registry=https://no.test");
    assert_eq!(
        found(&[("pnpm-lock.yaml", "packages: {}"), dependency]),
        ["default.test `npm config get registry --global`"]
    );
}

#[test]
fn a_registry_brings_the_host_of_its_downloads() {
    assert_eq!(
        found(&[("requirements.txt", "-i https://index.test/simple")]),
        ["files.test python's own record of index.test", "index.test requirements.txt"]
    );
    let cached = [
        ("Cargo.toml", ""),
        (
            "~/.cargo/registry/index/a.test-1949cf8c6b5b557f/config.json",
            r#"{"dl": "https://b.test"}"#,
        ),
        ("~/.cargo/registry/index/no.test-0123/config.json", r#"{"dl": "https://no.test"}"#),
    ];
    let (mirror, found) = found_after(&cached, |registries| registries.use_cargos_default());
    assert_eq!(
        (mirror, found.join(", ")),
        (None, "a.test cargo's cache, b.test cargo's cache".into())
    );
}

#[test]
fn the_default_registrys_url_is_given_unless_it_may_hold_a_login() {
    for (line, expected) in [
        ("@a:registry=https://r.test/", Some("https://default.test/")),
        ("registry=https://r.test/npm/", Some("https://r.test/npm/")),
        ("registry=https://me:pw@r.test/", None),
        ("registry=https://r.test/4f9a1c77e2b34f9a1c77/", None),
        ("registry=https://r.test/3f2b8c1e-9d4a-4b7e-8a21/npm/", None),
    ] {
        let (url, found) = found_after(
            &[(".npmrc", line), ("demo/.npmrc", "registry=https://demo.test/")],
            |registries| registries.use_default("node", "web/"),
        );
        assert_eq!((url.as_deref(), found.last().unwrap().as_str()), (expected, "r.test .npmrc"));
    }
}
