//! Sluice's watches, reconcilers, webhooks and writer.
