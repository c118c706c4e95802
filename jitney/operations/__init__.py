"""What operators and auditors run against a crew: probes, audit, doctor, report and drill."""
