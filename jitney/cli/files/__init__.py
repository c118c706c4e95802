"""Files as people save them: tables, workbooks and JSON, read as rows and then as typed tasks."""
