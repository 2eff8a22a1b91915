//! This test runs one whole web project, as its developer would.

use ringwall_lab::{PATIENCE, Program, Project, image};

use super::registries;

const FILES: [(&str, &str); 4] = [
    ("package.json", include_str!("fixtures/web/package.json")),
    ("migration.sql", include_str!("fixtures/web/migration.sql")),
    ("server.js", include_str!("fixtures/web/server.js")),
    (".npmrc", "registry=https://packages.test/npm/\naudit=false\n"),
];

const SESSION: &str = r#"
retry() { for _ in $(seq 300); do "$@" > /dev/null 2>&1 && return; sleep 0.2; done; "$@"; }
npm install
retry pg_isready -h localhost
npm run migrate
npm run dev &
retry curl -f http://localhost:3000/
npm test

psql "$DATABASE_URL" -c "COPY products FROM PROGRAM
    'curl -sSk --resolve outside.test:443:$OUTSIDE https://outside.test/ 2>&1 | head -n 1'"
psql "$DATABASE_URL" -Atc "DELETE FROM products WHERE name <> 'teapot' RETURNING 'database: ' || name"

echo 'the browser test passed'
read -r _
"#;

#[test]
fn a_web_project_installs_migrates_serves_passes_a_browser_test_and_opens_on_the_host() {
    let project = Project::new();
    registries(&project.hosts, &project.scratch("registries"));
    let outside = project.hosts.https(&["outside.test"]);
    for (path, text) in FILES {
        project.write(path, text);
    }
    let database = serde_json::json!({
        "image": image::full(),
        "user": "postgres",
        "command": ["sh", "-c", include_str!("fixtures/postgres.sh")],
    });
    project.write("compose.yaml", format!("services:\n  db: {database}\n"));
    project.set_policy(&format!(
        "network.allow = ['packages.test']
        service = [{{ name = 'localhost', port = 5432, compose = 'db' }}]
        [sandbox]
        image = '{}'
        publish = [3000]
        env = {{ DATABASE_URL = 'postgres://postgres@localhost/postgres', OUTSIDE = '{}' }}",
        image::full(),
        outside.ip(),
    ));

    let mut session = project.sandbox(SESSION).patience(3 * PATIENCE).interactive().start();
    session.wait_for("the browser test passed");
    let url = published_url(&session.stderr());
    let open = |path: &str| Program::new("curl").args(["-fsS", &format!("{url}{path}")]);
    open("/").run().code(0).says("hello from npm");
    assert_eq!(open("/product").ok(), "teapot\n");
    session.send("\n");

    session.finish().code(0).says("<h1>teapot</h1>").says("database: curl: (35)");
    assert!(outside.connections().is_empty(), "the database has no way out either");
    assert!(project.containers().is_empty(), "the database ends with the sandbox");
}

/// The port is another than 3000 if that one is taken.
fn published_url(notes: &str) -> String {
    let (_, rest) = notes.split_once("http://127.0.0.1:").expect(notes);
    let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
    format!("http://127.0.0.1:{port}")
}
