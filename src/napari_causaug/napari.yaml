name: napari-causaug
display_name: CausAug
categories: [Segmentation, Annotation, IO]
contributions:
  commands:
    - {id: napari-causaug.read, title: Open a scan or a mask, python_name: "napari_causaug.widgets.plugin:get_reader"}
    - {id: napari-causaug.write, title: Save a mask on its scan's grid, python_name: "napari_causaug.widgets.plugin:write_labels"}
    - {id: napari-causaug.sample, title: Open the demo CT, python_name: "napari_causaug.widgets.plugin:sample_ct"}
    - {id: napari-causaug.cases, title: Cases, python_name: "napari_causaug.widgets.cases:CasesPanel"}
    - {id: napari-causaug.styles, title: Styles, python_name: "napari_causaug.widgets.styles:StylesPanel"}
    - {id: napari-causaug.train, title: Train, python_name: "napari_causaug.widgets.train:TrainPanel"}
    - {id: napari-causaug.jobs, title: Jobs, python_name: "napari_causaug.widgets.jobs:JobsPanel"}
    - {id: napari-causaug.segment, title: Segment, python_name: "napari_causaug.widgets.segment:SegmentPanel"}
    - {id: napari-causaug.study, title: Study, python_name: "napari_causaug.widgets.study:StudyPanel"}
  readers:
    - command: napari-causaug.read
      # Medical formats only. Pictures, zips and folders may be anyone's, so those are dropped on a panel.
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.dcm.gz", "*.dicom", "*.ima", "*DICOMDIR"]
  writers:
    - command: napari-causaug.write
      display_name: Mask on its scan's grid
      # npe2 ranks a writer of two kinds after those of one, so napari's own and other plugins' stay the default.
      layer_types: [labels, "tracks?"]
      filename_extensions: [.nii.gz, .nii, .seg.nrrd, .nrrd, .mha, .dcm, .rtstruct.dcm, .png, .tif, .stl, .csv]
  sample_data:
    - {command: napari-causaug.sample, key: chest-ct, display_name: Chest and upper abdomen CT}
  widgets:
    - {command: napari-causaug.cases, display_name: Cases}
    - {command: napari-causaug.styles, display_name: Styles}
    - {command: napari-causaug.train, display_name: Train}
    - {command: napari-causaug.jobs, display_name: Jobs}
    - {command: napari-causaug.segment, display_name: Segment}
    - {command: napari-causaug.study, display_name: Study}
