//! What `--help` shows, and the flags that are refused before anything is asked of a cluster.

use super::*;

pub(super) fn commands(home: &Home) -> Vec<String> {
    let overview = printed(&mut home.sluice("--help"));
    let listed = overview.lines().skip_while(|it| *it != "Commands:").skip(1);
    let listed = listed.map_while(|it| it.split_whitespace().next());
    let commands = Vec::from_iter(listed.filter(|it| *it != "help").map(str::to_owned));
    assert!(commands.len() > 10, "{overview}");
    commands
}

#[test]
fn each_help_has_an_example_and_only_the_flags_that_apply() {
    let home = Home::with(&[]);
    for command in commands(&home) {
        let command = command.as_str();
        let help = printed(&mut home.sluice(&format!("{command} --help")));
        let example = help.split_once("Example").map_or("", |it| it.1);
        assert!(example.contains(&format!("sluice {command}")), "{help}");
        assert_eq!(
            help.contains("--kubeconfig"),
            !["crds", "completion"].contains(&command),
            "{help}"
        );
        assert_eq!(
            help.contains("--namespace"),
            !["crds", "completion", "run", "check"].contains(&command),
            "{help}"
        );
    }
}

#[test]
fn the_dashboard_is_not_opened_to_a_network_by_mistake() {
    let home = Home::with(&[("k", &kubeconfig(([127, 0, 0, 1], 1).into()))]);
    assert_fails(&mut home.sluice("dashboard --kubeconfig k --listen 0.0.0.0:0"), &["only --team"]);
    assert_fails(
        &mut home.sluice("dashboard --kubeconfig k --listen 0.0.0.0:0 --team"),
        &["unencrypted"],
    );
}
