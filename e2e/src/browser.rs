//! A real browser with no window, driven through WebDriver.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::process::{Process, tethered};
use crate::{Port, Programs, eventually};

/// Dropping it kills the browser.
pub struct Browser {
    client: Client,
    _driver: Process,
    _port: Port,
}

impl Browser {
    /// Its profile and log go in `folder`, and what it downloads in the subfolder `Downloads`.
    pub async fn start(folder: &Path) -> Result<Self> {
        let ([browser, driver], port) =
            (tokio::task::spawn_blocking(Programs::browser).await??, Port::claim()?);
        let mut command = tethered(&driver);
        command.arg(format!("--port={}", port.number())).env("HOME", folder).env("TMPDIR", folder);
        // Nothing but loopback can be reached, so that the browser calls no server of its maker.
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        // Chromium does not download to the home folder itself.
        let downloads = folder.join("Downloads");
        std::fs::create_dir_all(&downloads)?;
        let capabilities = match driver.ends_with("chromedriver") {
            true => {
                json!({"goog:chromeOptions": {"binary": browser, "args": flags, "prefs": {"download.default_directory": downloads}}})
            }
            false => {
                command
                    .arg("--websocket-port=0")
                    .env("LD_LIBRARY_PATH", driver.with_file_name("../lib"));
                let prefs = json!({"network.dns.disabled": true, "network.proxy.type": 0, "browser.download.folderList": 2, "browser.download.dir": downloads});
                json!({"moz:firefoxOptions": {"binary": browser, "args": ["-headless"], "prefs": prefs}})
            }
        };
        let mut driver =
            Process::spawn("the WebDriver server", &mut command, &folder.join("browser.log"))?;
        driver
            .wait_until_ready(async || {
                Ok(tokio::net::TcpStream::connect(port.to_string()).await.map(drop)?)
            })
            .await?;
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(serde_json::from_value(capabilities)?)
            .connect(&format!("http://{port}"))
            .await;
        let client = client.with_context(|| {
            format!("the browser did not start: {}", driver.output().unwrap_or_default())
        })?;
        client.set_window_size(1280, 900).await?;
        Ok(Self { client, _driver: driver, _port: port })
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        Ok(self.client.goto(url).await?)
    }

    pub async fn address(&self) -> Result<String> {
        Ok(self.client.current_url().await?.into())
    }

    pub async fn resize(&self, width: u32) -> Result<()> {
        Ok(self.client.set_window_size(width, 900).await?)
    }

    /// Evaluates a JavaScript expression in the page.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        Ok(self.client.execute(&format!("return {expression}"), Vec::new()).await?)
    }

    /// Waits until the element shows all of the fragments, and returns its text. Any run of spaces counts as one.
    pub async fn wait_for(&self, selector: &str, fragments: &[&str]) -> Result<String> {
        eventually(&format!("{selector} to show {fragments:?}"), async || {
            let text = self
                .evaluate(&format!("document.querySelector({})?.innerText", json!(selector)))
                .await?;
            let text = Vec::from_iter(text.as_str().context("it is not there")?.split_whitespace())
                .join(" ");
            ensure!(fragments.iter().all(|it| text.contains(it)), "it shows {text:?}");
            Ok(text)
        })
        .await
    }

    pub async fn click(&self, selector: &str) -> Result<()> {
        let click = async || Ok(self.client.find(Locator::Css(selector)).await?.click().await?);
        eventually(&format!("a click on {selector}"), click).await
    }

    /// Presses each key, wherever the focus is. `\t` and `\n` are Tab and Enter.
    pub async fn press(&self, keys: &str) -> Result<()> {
        let keys = keys.chars().map(|key| match key {
            '\t' => '\u{e004}',
            '\n' => '\u{e007}',
            key => key,
        });
        let presses = keys.flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        Ok(self
            .client
            .perform_actions(presses.fold(KeyActions::new("keys".into()), KeyActions::then))
            .await?)
    }

    /// Accepts the question that the page asks, and returns it.
    pub async fn confirm(&self) -> Result<String> {
        let question =
            eventually("a question", async || Ok(self.client.get_alert_text().await?)).await?;
        self.client.accept_alert().await?;
        Ok(question)
    }
}
