use super::*;

/// Returns the entries that are found for a project with these files. A path that starts with `~/`
/// is in the user's home.
fn found(files: &[(&str, &str)]) -> Vec<String> {
    let top = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = top.path().join(if path.starts_with("~/") { "" } else { "project" }).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let environment = UserEnvironment {
        home: Some(top.path().join("~")),
        variable: &|name| {
            (name == "GOPROXY").then(|| "https://go.test|http://b.test,direct".into())
        },
        output: &|program, _| if program == "npm" { "https://default.test/\n" } else { "" }.into(),
    };
    let found = find(&top.path().join("project"), &environment).found;
    found.iter().map(|found| format!("{} {}", found.entry, found.source)).collect()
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
